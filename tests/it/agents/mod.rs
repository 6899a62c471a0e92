//! MCP, hooks and the CI step.
