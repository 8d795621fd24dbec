"""Tables in, figures out. Importing a module here imports matplotlib, so do it late."""
