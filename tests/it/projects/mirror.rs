//! A mirror of the engines' releases on loopback, signed with a key of its own.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use pgp::composed::{DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::ser::Serialize;
use rand::SeedableRng;
use rand::rngs::StdRng;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::hosts::serve;

pub struct Mirror {
    url: String,
    key_file: NamedTempFile,
    pub files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    pub requests: Arc<Mutex<Vec<String>>>,
}

fn key(seed: u64) -> SignedSecretKey {
    let mut params = SecretKeyParamsBuilder::default();
    params.key_type(KeyType::Ed25519Legacy).can_sign(true).can_certify(true).primary_user_id("Releases".into());
    params.build().unwrap().generate(StdRng::seed_from_u64(seed)).unwrap()
}

impl Mirror {
    pub async fn start() -> Self {
        let (files, requests) =
            (Arc::<Mutex<BTreeMap<String, Vec<u8>>>>::default(), Arc::<Mutex<Vec<String>>>::default());
        let (served, seen) = (files.clone(), requests.clone());
        let answer = async move |uri: Uri| {
            seen.lock().unwrap().push(uri.path().to_owned());
            served.lock().unwrap().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        let url = serve(Router::new().fallback(answer)).await;
        Self { url, key_file: NamedTempFile::new().unwrap(), files, requests }
    }

    /// The keys of the server file that send every download here.
    pub fn settings(&self) -> String {
        let table = format!("{{ mirror = \"{}\", signing_key = {:?} }}", self.url, self.key_file.path());
        format!("downloads = {{ tofu = {table}, terraform = {table} }}")
    }

    /// Publishes an OpenTofu that runs `program`, and returns the path of its archive.
    pub fn publish(&self, version: &str, program: &str, signer: &SignedSecretKey) -> String {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file("tofu", zip::write::SimpleFileOptions::default()).unwrap();
        write!(archive, "#!/bin/sh\nexec {} \"$@\"\n", which::which(program).unwrap().display()).unwrap();
        let archive = archive.finish().unwrap().into_inner();
        let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let (dir, name) = (format!("/v{version}"), format!("tofu_{version}_linux_{machine}.zip"));
        let checksums = format!("{}  {name}\n", hex::encode(Sha256::digest(&archive)));
        let (rng, password) = (StdRng::seed_from_u64(0), "".into());
        let signature = DetachedSignature::sign_binary_data(
            rng,
            &signer.primary_key,
            &password,
            HashAlgorithm::Sha256,
            checksums.as_bytes(),
        );
        let mut files = self.files.lock().unwrap();
        files.insert(format!("{dir}/tofu_{version}_SHA256SUMS.gpgsig"), signature.unwrap().to_bytes().unwrap());
        files.insert(format!("{dir}/tofu_{version}_SHA256SUMS"), checksums.into());
        files.insert(format!("{dir}/{name}"), archive);
        format!("{dir}/{name}")
    }

    /// A new key, which the server trusts in place of any other.
    pub fn trusted_key(&self) -> SignedSecretKey {
        let key = key(1);
        std::fs::write(&self.key_file, key.to_public_key().to_armored_bytes(None.into()).unwrap()).unwrap();
        key
    }

    pub fn other_key() -> SignedSecretKey {
        key(2)
    }
}
