"""Runs, resumes and undoes plans."""
