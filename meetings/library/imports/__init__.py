"""The import pipeline: discovery → grouping → parsing → metadata → services → reports. Only `services` writes."""
