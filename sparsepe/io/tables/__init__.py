"""Tables as people save them: find the cells, read the numbers, recognise the layout."""
