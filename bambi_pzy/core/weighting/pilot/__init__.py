"""The robust fit by which responses are judged, and the relative scale that it learns."""
