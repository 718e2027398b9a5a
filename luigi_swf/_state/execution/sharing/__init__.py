"""An execution's side of sharing tasks, resources and reruns through the broker."""
