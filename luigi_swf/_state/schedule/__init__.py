"""Schedules: workflows that start other workflows at the times of a cron expression."""
