//! The protocol's side: describing the tools, calling them, and cancelling.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::schemars::JsonSchema;
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::tools::{self, Answer, Tools};
use super::workshop::Workshop;
use crate::policy::WriteMode;

/// Some clients give up on a call that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// How long calls may go on once the client has closed stdin. The official one sends SIGTERM after two seconds.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// Serves stdin and stdout until the client closes them.
pub fn serve(workshop: Arc<Workshop>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let ((mut stdin, stdout), (input, mut feed)) =
            (rmcp::transport::io::stdio_pipes(), tokio::io::duplex(64 << 10));
        let hang_up = async move {
            tokio::io::copy(&mut stdin, &mut feed).await.ok();
            drop(feed);
            tokio::time::sleep(LAST_ANSWERS).await;
        };
        let serve = async {
            match Server(Tools::new(workshop)).serve((input, stdout)).await {
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                started => Ok(started.context("the client does not speak MCP")?.waiting().await.map(drop)?),
            }
        };
        tokio::select! {
            served = serve => served,
            () = hang_up => Ok(()),
        }
    });
    runtime.shutdown_background();
    served
}

struct Server(Tools);

fn catalogue() -> Vec<Tool> {
    fn tool<Arguments: JsonSchema + 'static>(name: &'static str, only_reads: bool, description: &'static str) -> Tool {
        let mut tool = Tool::new(name, description, JsonObject::new()).with_input_schema::<Arguments>();
        // JSON Schema has no format such as `uint32`, and strict validators refuse one that they do not know.
        let arguments = Arc::make_mut(&mut tool.input_schema).get_mut("properties").and_then(Value::as_object_mut);
        for argument in arguments.into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_object_mut) {
            argument.remove("format");
        }
        tool.with_annotations(ToolAnnotations::new().read_only(only_reads))
    }
    vec![
        tool::<tools::Run>(
            "run",
            false,
            "Run a shell command in the sandbox and wait for it. Gives its exit code, and stdout and stderr together; \
             of long output, the start and the end. Each call has a new shell and no input. Files persist.",
        ),
        tool::<tools::StartProcess>(
            "start_process",
            false,
            "Start a server or a long job in the background. Later commands reach it on localhost.",
        ),
        tool::<tools::ReadProcess>(
            "read_process",
            true,
            "Give what a background process has printed since the last look, and its exit code once it has ended.",
        ),
        tool::<tools::StopProcess>("stop_process", false, "End a background process and its children."),
        tool::<tools::ReadFile>("read_file", true, "Read a text file in the sandbox. A long one comes in pages."),
        tool::<tools::WriteFile>("write_file", false, "Create or replace a file in the sandbox, making its folders."),
        tool::<tools::EditFile>("edit_file", false, "Replace a piece of text in a file in the sandbox."),
        tool::<tools::ListFiles>("list_files", true, "List one folder in the sandbox. Folders end in a slash."),
        tool::<tools::Diff>(
            "diff",
            true,
            "Show the changes to the project that wait for the user's review, as a patch.",
        ),
    ]
}

impl Server {
    /// `None` if there is no such tool.
    async fn call(&self, name: &str, given: JsonObject) -> Option<Result<Answer>> {
        async fn with<T: DeserializeOwned>(
            given: JsonObject,
            tool: impl AsyncFnOnce(T) -> Result<Answer>,
        ) -> Result<Answer> {
            tool(serde_json::from_value(Value::Object(given)).context("bad arguments")?).await
        }
        let tools = &self.0;
        Some(match name {
            "run" => with(given, |it| tools.run(it)).await,
            "start_process" => with(given, |it| tools.start_process(it)).await,
            "read_process" => with(given, |it| tools.read_process(it)).await,
            "stop_process" => with(given, |it| tools.stop_process(it)).await,
            "read_file" => with(given, |it| tools.read_file(it)).await,
            "write_file" => with(given, |it| tools.write_file(it)).await,
            "edit_file" => with(given, |it| tools.edit_file(it)).await,
            "list_files" => with(given, |it| tools.list_files(it)).await,
            "diff" => with(given, |it| tools.diff(it)).await,
            _ => return None,
        })
    }

    fn instructions(&self) -> String {
        let (workshop, policy) = (&self.0.workshop, &self.0.workshop.plan.policy);
        let changes = match policy.write {
            WriteMode::Review => {
                "Changes to the project are held for the user, who lets them out with `sandbox apply`. Until then only \
                 these tools see them, so use no other tools to read or edit it."
            }
            WriteMode::Apply => {
                "Changes to the project reach the user's copy after each call, except files that git ignores."
            }
            WriteMode::Direct => "Changes to the project reach the user's copy at once.",
            WriteMode::Discard => "Changes to the project are dropped when this server ends.",
        };
        let rules: Vec<_> = policy.network.allow.iter().map(ToString::to_string).collect();
        let network = if rules.is_empty() { "nothing".into() } else { rules.join(", ") };
        format!(
            "These tools work in a sandbox that holds the user's project and toolchains. The working folder is {}, and \
             relative paths start there. {changes} The network reaches: {network}. Only the user can allow more.",
            workshop.cwd().display()
        )
    }

    /// A client shows the model either the text or the structure, so each says it all.
    fn present(&self, answer: Result<Answer>) -> CallToolResult {
        let news = self.0.workshop.take_news();
        let mut answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                let lines = news.into_iter().chain([format!("{error:#}")]);
                return CallToolResult::error(lines.map(ContentBlock::text).collect());
            }
        };
        answer.notes.splice(..0, news);
        let status = answer.exit_code.map(|code| format!("exit code {code}"));
        let status = status.or(answer.process.map(|number| format!("running as process {number}")));
        let remarks: String = status.iter().chain(&answer.notes).map(|line| format!("\n[sandbox] {line}")).collect();
        let blocks = [answer.output.clone(), remarks].into_iter().filter(|text| !text.is_empty());
        let mut result = CallToolResult::success(blocks.map(ContentBlock::text).collect());
        result.structured_content = serde_json::to_value(answer).ok();
        result
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sandbox", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        match page.and_then(|page| page.cursor).filter(|cursor| !cursor.is_empty()) {
            Some(_) => Err(ErrorData::invalid_params("there is only one page; leave the cursor out", None)),
            None => Ok(ListToolsResult::with_all_items(catalogue())),
        }
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        tokio::select! {
            answer = self.call(&request.name, request.arguments.unwrap_or_default()) => {
                let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None);
                Ok(self.present(answer.ok_or_else(unknown)?).into())
            }
            // Dropping the call kills its command.
            _ = context.ct.run_until_cancelled(keep_alive(&context)) => Err(ErrorData::internal_error("cancelled", None)),
        }
    }
}

/// Never returns.
async fn keep_alive(context: &RequestContext<RoleServer>) {
    let mut waited = Duration::ZERO;
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        waited += HEARTBEAT;
        if let Some(token) = context.meta.get_progress_token() {
            context.peer.notify_progress(ProgressNotificationParam::new(token, waited.as_secs_f64())).await.ok();
        }
    }
}
