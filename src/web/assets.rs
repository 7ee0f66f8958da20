//! The style sheet, the script and the icon, which are compiled into the binary.

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;

use super::problem::{Result, no_such_page};

pub(super) async fn serve(Path(name): Path<String>) -> Result<impl IntoResponse> {
    let (kind, text) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("assets/style.css")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("assets/live.js")),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return Err(no_such_page().await),
    };
    Ok(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=600")], text))
}
