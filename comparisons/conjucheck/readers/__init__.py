"""Files in and out: tables of data, saved draws and exported problems."""
