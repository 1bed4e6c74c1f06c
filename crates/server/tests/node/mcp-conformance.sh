#!/bin/sh
# What MCP's conformance suite runs as its client. It hands the scenario to the test that started it.
exec curl --silent --show-error --fail-with-body --noproxy '*' "$SCENARIO_RUNNER" \
  --data-urlencode "url=$1" \
  --data-urlencode "scenario=$MCP_CONFORMANCE_SCENARIO" \
  --data-urlencode "context=$MCP_CONFORMANCE_CONTEXT"
