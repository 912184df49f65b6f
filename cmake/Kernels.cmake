# Embeds each .kernel file.
