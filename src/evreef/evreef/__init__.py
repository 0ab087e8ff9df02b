"""The evreef command and all that joins the packages."""
