claude mcp add --scope user --transport http audinote https://notes.example.com/mcp
