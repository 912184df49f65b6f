# The libraries behind the file formats.
