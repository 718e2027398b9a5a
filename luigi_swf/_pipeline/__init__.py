"""The only code that touches users' tasks. It loads Luigi and never boto3."""
