//! Just enough of an MCP client to send anything, in any order.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Live, World};

pub struct Client {
    pub server: Live,
    last_id: u64,
}

impl Client {
    pub fn without_handshake(world: &World, flags: &[&str]) -> Self {
        Self { server: Live::start(world.sandbox(["mcp"]).args(flags)), last_id: 0 }
    }

    pub fn start(world: &World, flags: &[&str]) -> Self {
        let mut client = Self::without_handshake(world, flags);
        let about = json!({ "name": "test", "version": "1" });
        let id = client
            .send("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about }));
        client.reply(id);
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn write(&self, line: impl std::fmt::Display) {
        self.server.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn reply(&self, id: u64) -> Value {
        let mut replies = std::iter::repeat_with(|| serde_json::from_str::<Value>(&self.server.line()).unwrap());
        replies.find(|reply| reply["id"] == id).unwrap()
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// The structured result of a call that must work.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        let reply = self.reply(id);
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        reply["result"]["structuredContent"].clone()
    }

    #[track_caller]
    pub fn output(&mut self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments)["output"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn refuses(&mut self, tool: &str, arguments: Value, saying: &str) {
        let id = self.begin(tool, arguments);
        let reply = self.reply(id);
        assert!(reply["result"]["isError"] == true && reply.to_string().contains(saying), "{reply}");
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> Value {
        self.call("run", json!({ "command": command }))
    }
}

#[track_caller]
pub fn assert_notes(answer: &Value, text: &str) {
    assert!(answer["notes"].to_string().contains(text), "no {text:?} in {answer}");
}
