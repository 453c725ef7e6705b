"""Agent and API logs. Only `frame` needs pandas, so the workers that read logs start quickly."""
