//! Serves the HTTP of a connection that is inspected or refused.

mod body;
mod exchange;
mod gathered;
mod origin;
mod screen;
mod scrub;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::TryFutureExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, EXPECT, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};

pub use origin::Origin;

use super::gateway::Gateway;
use super::stream::AnyStream;
use crate::policy::network::{Endpoint, Refusal};

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

const LONGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 200;
const MOST_STREAMS: u32 = 100;

/// How much one connection may hold in memory.
#[derive(Clone, Copy)]
struct Room {
    buffer: usize,
    window: u32,
    /// The most that is read from the server at a time.
    piece: usize,
    /// Whether a piece must have gone to the guest before the next is taken.
    is_paced: bool,
}

impl Room {
    const SMALL: Self = Self { buffer: LONGEST_HEAD, window: 128 << 10, piece: 8 << 10, is_paced: true };
    const LARGE: Self = Self { buffer: 256 << 10, window: 2 << 20, piece: 256 << 10, is_paced: false };
}

/// Checks each request, and passes it on.
pub async fn forward(client: AnyStream, is_http2: bool, origin: Origin) {
    let origin = Arc::new(origin);
    serve(client, is_http2, origin.room, true, |request| exchange::exchange(origin.clone(), request)).await;
    origin.carry_upgrade().await;
    origin.close().await;
}

/// Answers with a 403.
pub async fn refuse(client: AnyStream, is_http2: bool, gateway: Arc<Gateway>, endpoint: Endpoint, refusal: Refusal) {
    let answer = |request: Request<Incoming>| {
        screen::report_placeholders(&gateway, &endpoint, &request);
        let refusal = refusal.clone();
        async move { Ok(forbidden(request, &refusal).await) }
    };
    serve(client, is_http2, Room::SMALL, false, answer).await;
}

/// Answers with a 502 that says why the server was not reached.
pub async fn fail(client: AnyStream, is_http2: bool, reason: &str) {
    let answer = |request| {
        let response = own_answer(StatusCode::BAD_GATEWAY, reason);
        async move {
            drain(request).await;
            Ok(response)
        }
    };
    serve(client, is_http2, Room::SMALL, false, answer).await;
}

/// An error from `answer` ends the connection, as a server's failure would.
async fn serve<F>(
    client: AnyStream,
    is_http2: bool,
    room: Room,
    keep_alive: bool,
    answer: impl Fn(Request<Incoming>) -> F,
) where
    F: Future<Output = Result<Response<Body>>> + Send + 'static,
{
    let service = service_fn(|request: Request<Incoming>| {
        // Over HTTP/2 hyper would send a body even in answer to a HEAD.
        let is_head = is_http2 && request.method() == Method::HEAD;
        answer(request).map_ok(move |response| response.map(|body| if is_head { Body::default() } else { body }))
    });
    let client = TokioIo::new(client);
    if is_http2 {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.max_concurrent_streams(MOST_STREAMS).max_header_list_size(LONGEST_HEAD as u32);
        server.initial_connection_window_size(room.window / 2).initial_stream_window_size(room.window / 2);
        server.max_send_buf_size(room.buffer / 2).auto_date_header(false);
        server.serve_connection(client, service).await.ok();
    } else {
        let mut server = http1::Builder::new();
        server.max_header_size(LONGEST_HEAD).max_headers(MOST_HEADERS).max_buf_size(room.buffer);
        server.half_close(true).keep_alive(keep_alive).preserve_header_case(true).auto_date_header(false);
        server.serve_connection(client, service).with_upgrades().await.ok();
    }
}

async fn forbidden(request: Request<Incoming>, refusal: &Refusal) -> Response<Body> {
    drain(request).await;
    own_answer(StatusCode::FORBIDDEN, refusal)
}

/// A client that is still sending would see a reset instead of the answer, and try again.
async fn drain(request: Request<Incoming>) {
    if !request.headers().contains_key(EXPECT) {
        let mut body = Limited::new(request.into_body(), 256 << 20);
        let drain = async { while let Some(Ok(_)) = body.frame().await {} };
        tokio::time::timeout(Duration::from_secs(2), drain).await.ok();
    }
}

fn own_answer(status: StatusCode, message: impl std::fmt::Display) -> Response<Body> {
    let body = Full::from(format!("sandbox: {message}\n")).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
