"""Remaining-life labels: when units fail, and how long each row has left."""
