"""The routes of the JSON API, with a file for each part of the page."""
