curl https://notes.example.com/mcp/actions/list_meetings \
  -H "X-API-Key: $AUDINOTE_KEY" -d '{"limit": 5}'
