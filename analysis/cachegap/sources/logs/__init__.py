"""The agents' logs. Only `frame` imports pandas, so reading can start before it."""
