from mcp_gateway.dispatch import call_tool
from meetings.search.indexing import index


class SearchClient:
    """A client that calls the real tools in-process."""

    def __init__(self, access):
        self.access = access

    def call_tool(self, tool, **arguments):
        reply = call_tool(self.access, tool, arguments)
        assert reply.error is None, reply.text
        return reply.data

    def search(self, query, **arguments):
        return self.call_tool("search_meetings", query=query, **arguments)

    def search_titles(self, query, **arguments):
        return [meeting["title"] for meeting in self.search(query, **arguments)["meetings"]]

    def search_matches(self, query, **arguments):
        return [match for meeting in self.search(query, **arguments)["meetings"] for match in meeting["matches"]]

    def list_titles(self, query):
        """Return the titles from `list_meetings`, which requires every word and uses no embeddings."""
        return [meeting["title"] for meeting in self.call_tool("list_meetings", query=query)["meetings"]]


def clear_index_cache():
    """Simulate a process restart: the next search reads the index from disk."""
    index._index_cache.clear()


def build_filler_lines(count, speaker="Kai"):
    """Return transcript lines that are irrelevant to the tests' queries."""
    return [
        (speaker, f"Item {n} on the agenda took {'rather ' * (n * 7 % 11)}longer than planned.") for n in range(count)
    ]
