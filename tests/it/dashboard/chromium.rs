//! Real headless Chromium, driven through its DevTools pipe. It can reach 127.0.0.1 and nothing else.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::hosts::until;

const FLAGS: [&str; 13] = [
    "--headless",
    // Its sandbox cannot start as root, nor on Ubuntu 24.04, and it opens only the test's own pages.
    "--no-sandbox",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
];
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Browser {
    process: Child,
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    calls: u64,
    tab: Option<String>,
    /// Scripts' errors, and what the pages' policy refused.
    pub complaints: Vec<String>,
    profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let profile = TempDir::with_prefix("furrow-chromium-").unwrap();
        // Chromium wants the pipe on descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >&2", "sh"])
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(profile.path().join("stderr")).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let (commands, replies) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let mut browser = Self { process, commands, replies, calls: 0, tab: None, complaints: Vec::new(), profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" })).await;
        let tab = browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true })).await;
        browser.tab = tab["sessionId"].as_str().map(str::to_owned);
        browser.call("Log.enable", json!({})).await;
        browser.call("Runtime.enable", json!({})).await;
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true })).await;
        // The tests' own proxy has a certificate of their own making.
        browser.call("Security.setIgnoreCertificateErrors", json!({ "ignore": true })).await;
        browser.become_screen(1280, 800, "light").await;
        browser
    }

    async fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.calls += 1;
        let mut command = json!({ "id": self.calls, "method": method, "params": params });
        self.tab.iter().for_each(|tab| command["sessionId"] = tab.as_str().into());
        self.commands.write_all(format!("{command}\0").as_bytes()).await.ok();
        loop {
            let mut bytes = Vec::new();
            tokio::time::timeout(PATIENCE, self.replies.read_until(0, &mut bytes)).await.expect(method).unwrap();
            let said = || std::fs::read_to_string(self.profile.path().join("stderr")).unwrap();
            assert!(bytes.pop().is_some(), "Chromium has ended; is `chromium` on PATH?\n{}", said());
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                return if message["error"].is_null() { Ok(message["result"].take()) } else { Err(message) };
            }
            let is_refusal = message["params"]["entry"]["source"] == "security";
            if is_refusal || message["method"] == "Runtime.exceptionThrown" {
                self.complaints.push(message["params"].to_string());
            }
        }
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).await.unwrap()
    }

    pub async fn become_screen(&mut self, width: u32, height: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen).await;
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", features).await;
    }

    pub async fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url })).await;
        self.shows("").await;
    }

    /// Takes every cookie from the browser, and returns the one of this name.
    pub async fn take_cookies(&mut self, name: &str) -> Value {
        let all = self.call("Storage.getCookies", json!({})).await;
        self.call("Network.clearBrowserCookies", json!({})).await;
        all["cookies"].as_array().unwrap().iter().find(|cookie| cookie["name"] == name).cloned().unwrap_or_default()
    }

    /// Null while the page is being replaced.
    pub async fn eval(&mut self, script: &str) -> Value {
        let reply = self.try_call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true })).await;
        reply.unwrap_or_default()["result"]["value"].clone()
    }

    /// Waits for a loaded page to have `words` among its visible text, and returns all of that.
    pub async fn shows(&mut self, words: &str) -> String {
        until(&format!("the page shows {words:?}"), async || {
            let text = self.eval("document.readyState == 'complete' && document.body.innerText").await;
            text.as_str().filter(|text| text.contains(words)).map(str::to_owned)
        })
        .await
    }

    /// Presses Tab until the focus is on a control whose label starts with `words`.
    pub async fn tab_to(&mut self, words: &str) {
        let label = "(own => own == document.body ? '' : (own.labels?.[0] ?? own).innerText)(document.activeElement)";
        for _ in 0..100 {
            self.press("Tab", 9, "").await;
            if self.eval(label).await.as_str().is_some_and(|label| label.starts_with(words)) {
                return;
            }
        }
        panic!("the keyboard does not reach {words:?} on:\n{}", self.shows("").await);
    }

    /// Uses a link or a button, by keyboard.
    pub async fn choose(&mut self, words: &str) {
        self.tab_to(words).await;
        self.press("Enter", 13, "\r").await;
    }

    /// Fills in a field and sends its form, by keyboard.
    pub async fn submit(&mut self, label: &str, text: &str) {
        self.tab_to(label).await;
        self.call("Input.insertText", json!({ "text": text })).await;
        self.press("Enter", 13, "\r").await;
    }

    async fn press(&mut self, key: &str, code: u8, text: &str) {
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "code": key, "windowsVirtualKeyCode": code, "text": text });
            self.try_call("Input.dispatchKeyEvent", event).await.ok();
        }
    }

    pub async fn photograph(&mut self, path: &Path) {
        let picture = self.call("Page.captureScreenshot", json!({ "captureBeyondViewport": true })).await;
        std::fs::write(path, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.process.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}
