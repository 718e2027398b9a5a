"""The CloudWatch alarms behind luigi_swf.cw."""
