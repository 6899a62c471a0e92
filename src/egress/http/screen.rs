//! Holds a request against the rules, and leaves it in the form that was checked.

use anyhow::Result;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, UPGRADE};
use hyper::{Method, Request, Uri};

use super::Origin;
use crate::egress::gateway::{Gateway, event};
use crate::policy::network::{self as policy, Denial, Endpoint, NetAction, NetEvent, Preset, RequestPath, Route, Rule};

/// Frameworks take the method from these, and some the path or the site.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const TARGET_OVERRIDES: [&str; 3] = ["x-original-url", "x-rewrite-url", "x-forwarded-host"];

pub struct Passed {
    pub route: Route,
    /// `None` where it is ambiguous, and no rule cares.
    pub path: Option<RequestPath>,
}

pub fn screen(origin: &Origin, request: &mut Request<Incoming>, path: Result<RequestPath>) -> Result<Passed, Denial> {
    let authority = authority(origin, request)?;
    let route = route(origin, request, &path)?;
    let is_restricted = route.target.is_request_rule();
    if request.method() == Method::CONNECT {
        return Err(Denial::because("CONNECT would lead on to hosts that no rule has allowed"));
    }

    // A server may resolve dot segments otherwise than the rule did.
    let uri = request.uri();
    let has_dots = uri.path().split('/').any(|segment| matches!(segment, "." | ".."));
    let target = match &path {
        Ok(path) if has_dots && is_restricted => path.as_str(),
        _ => uri.path(),
    };
    let target = uri.query().map_or(target.into(), |query| format!("{target}?{query}"));
    let scheme = if origin.tls_name.is_some() { "https" } else { "http" };
    let whole = Uri::builder().scheme(scheme).authority(authority).path_and_query(target).build();
    *request.uri_mut() = whole.map_err(|_| Denial::because("its target cannot be read"))?;

    let headers = request.headers_mut();
    if is_restricted {
        TARGET_OVERRIDES.iter().for_each(|name| drop(headers.remove(*name)));
    }
    // After an upgrade to HTTP/2 there would be requests that nobody checks.
    if origin.checks_names && !headers.get_all(UPGRADE).iter().all(is_websocket) {
        drop_upgrade(headers);
    }
    Ok(Passed { route, path: path.ok() })
}

fn authority(origin: &Origin, request: &Request<Incoming>) -> Result<String, Denial> {
    let in_headers = request.headers().get_all(HOST).iter().map(|name| String::from_utf8_lossy(name.as_bytes()).into());
    let named: Vec<String> = request.uri().authority().map(ToString::to_string).into_iter().chain(in_headers).collect();
    if origin.checks_names {
        named.iter().try_for_each(|name| origin.endpoint().check_name("HTTP", name))?;
    }
    Ok(named.into_iter().find(|name| !name.is_empty()).unwrap_or_else(|| origin.endpoint().to_string()))
}

fn route(origin: &Origin, request: &Request<Incoming>, path: &Result<RequestPath>) -> Result<Route, Denial> {
    let access = origin.gateway.access();
    let check = |method: &str, path| access.request(origin.endpoint(), &policy::Request { method, path }).cloned();
    let mut route = check(request.method().as_str(), path)?;
    for method in METHOD_OVERRIDES.iter().flat_map(|name| request.headers().get_all(*name)) {
        let other = check(&String::from_utf8_lossy(method.as_bytes()).to_uppercase(), path)?;
        // A preset's token is for reading alone.
        if matches!(route.rule, Rule::Preset(_)) {
            route = other;
        }
    }
    // A WebSocket opens with a `GET`, and then carries whatever a `POST` could.
    if route.target.method.is_some() && request.headers().get_all(UPGRADE).iter().any(is_websocket) {
        route = check("POST", path)?;
    }
    // A body would carry data out under the user's login, and some servers take the method from it.
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    if is_read && matches!(route.rule, Rule::Preset(_)) && !request.body().is_end_stream() {
        let mut own_rules = access.clone();
        own_rules.routes.retain(|route| matches!(route.rule, Rule::Target(_)));
        let own = own_rules.request(origin.endpoint(), &policy::Request { method: request.method().as_str(), path });
        route = own.map_err(|_| Denial::because("a preset's reads carry no body"))?.clone();
    }
    // Refusing a push at its first request names the rule that it needs, where the server would ask for a login.
    let is_push = request.uri().query().is_some_and(|query| query.contains("git-receive-pack"));
    if is_push && route.rule == Rule::Preset(Preset::Git) {
        let push = request.uri().path().replace("/info/refs", "/git-receive-pack").parse();
        access.request(origin.endpoint(), &policy::Request { method: "POST", path: &push })?;
    }
    Ok(route)
}

fn is_websocket(upgrade: &HeaderValue) -> bool {
    upgrade.as_bytes().eq_ignore_ascii_case(b"websocket")
}

fn drop_upgrade(headers: &mut HeaderMap) {
    headers.remove(UPGRADE);
    headers.remove("http2-settings");
    headers.insert(CONNECTION, HeaderValue::from_static("keep-alive"));
}

/// Logs the placeholders that are not for `endpoint`, and gives the names of those that are.
pub fn report_placeholders(gateway: &Gateway, endpoint: &Endpoint, request: &Request<Incoming>) -> Vec<String> {
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let carried = gateway.credentials.carried(endpoint, target, request.headers());
    let (own, strays): (Vec<_>, Vec<_>) = carried.into_iter().partition(|(_, is_for_endpoint)| *is_for_endpoint);
    for (name, _) in strays {
        let reason = Some("it is for another host, so only its placeholder was in the request".into());
        gateway.report(NetEvent {
            allowed: false,
            reason,
            ..event(NetAction::PlaceholderElsewhere { name }, endpoint)
        });
    }
    own.into_iter().map(|(name, _)| name).collect()
}
