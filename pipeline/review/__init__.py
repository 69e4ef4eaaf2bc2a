"""The pages in which people look at the data: the report and the rating study."""
