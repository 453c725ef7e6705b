"""What `cachegap advise` concludes, and the sentences in which it says so."""
