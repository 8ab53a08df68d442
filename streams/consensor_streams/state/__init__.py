"""What a worker keeps, and in what form: packs of events, the changelog, and the local store."""
