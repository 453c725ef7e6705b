"""What the bodies of logged requests show: who continues whom, and what has changed.

`body` turns a request into blocks of text, `differences` compares two requests, and
`history` finds the earlier request to compare with. Only places and sizes leave here.
"""
