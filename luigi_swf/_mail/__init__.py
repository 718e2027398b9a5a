"""Render notifications and deliver them. Pipelines declare them with luigi_swf.notify."""
