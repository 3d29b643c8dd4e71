//! S3 clients, set up by the environment and by the address.

use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;

use super::request::failure;
use crate::error::{Error, Result};
use crate::io::store::lock;
use crate::io::store::url::Url;

const KEPT_CLIENTS: usize = 16;

/// A client for the bucket of `url`. Recent ones are kept, with their connections and credentials.
pub(in crate::io::store) fn s3_client(url: Url<'_>) -> Result<Arc<dyn ObjectStore>> {
    static CLIENTS: Mutex<Vec<(String, Arc<dyn ObjectStore>)>> = Mutex::new(Vec::new());
    let variables = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_"));
    // The child of a fork must not share its parent's connections.
    let (variables, process) = (Vec::from_iter(variables), std::process::id());
    let settings = format!("{:?}", (url.bucket, url.settings, variables, process));
    let mut clients = lock(&CLIENTS);
    if let Some((_, client)) = clients.iter().find(|(known, _)| *known == settings) {
        return Ok(client.clone());
    }
    let client = connect(url.bucket, url.settings)?;
    clients.insert(0, (settings, client.clone()));
    clients.truncate(KEPT_CLIENTS);
    Ok(client)
}

fn connect(bucket: &str, in_address: &str) -> Result<Arc<dyn ObjectStore>> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if bucket.trim_matches('.').is_empty() || !bucket.bytes().all(is_allowed) {
        let message = format_args!("{bucket:?} is not the name of a bucket");
        return Err(Error::invalid_argument(message));
    }
    let mut builder = with_settings(AmazonS3Builder::from_env(), in_address)?;
    let endpoint = builder.get_config_value(&AmazonS3ConfigKey::S3Endpoint);
    let endpoint = endpoint.or_else(|| builder.get_config_value(&AmazonS3ConfigKey::Endpoint));
    match endpoint.as_ref().map(|url| url.split_once("://")) {
        // As in the AWS tools, an `http://` endpoint needs no further setting.
        Some(Some(("http", _))) if env::var_os("AWS_ALLOW_HTTP").is_none() => {
            let allow_http = AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp);
            builder = builder.with_config(allow_http, "true");
        }
        None | Some(Some(("http" | "https", _))) => {}
        Some(_) => {
            let message = "AWS_ENDPOINT_URL must start with http:// or https://";
            return Err(Error::invalid_argument(message));
        }
    }
    let attempts = env::var("AWS_MAX_ATTEMPTS").ok();
    let attempts = attempts.and_then(|text| text.parse::<usize>().ok());
    let retry = RetryConfig {
        backoff: BackoffConfig {
            max_backoff: Duration::from_secs(3),
            ..BackoffConfig::default()
        },
        max_retries: attempts.unwrap_or(10).saturating_sub(1),
        // Time for one more attempt after one that has timed out.
        retry_timeout: Duration::from_secs(45),
    };
    let client = builder.with_bucket_name(bucket).with_retry(retry).build();
    Ok(Arc::new(client.map_err(failure)?))
}

/// Applies what an address says beside its bucket and key, as pyarrow does.
fn with_settings(mut builder: AmazonS3Builder, settings: &str) -> Result<AmazonS3Builder> {
    let (mut scheme, mut endpoint) = ("https", None);
    for setting in settings.split('&').filter(|setting| !setting.is_empty()) {
        match setting.split_once('=') {
            None if setting == "anonymous" => builder = builder.with_skip_signature(true),
            Some(("region", region)) => builder = builder.with_region(region),
            Some(("scheme", value)) => scheme = value,
            Some(("endpoint_override", value)) => endpoint = Some(value),
            _ => {
                let message = "an address takes no credentials; set AWS_ACCESS_KEY_ID and \
                    AWS_SECRET_ACCESS_KEY, or write s3://anonymous@bucket for a public bucket";
                return Err(Error::invalid_argument(message));
            }
        }
    }
    if let Some(endpoint) = endpoint.map(|text| percent_decode_str(text).decode_utf8_lossy()) {
        let url = match endpoint.contains("://") {
            true => endpoint.into_owned(),
            false => format!("{scheme}://{endpoint}"),
        };
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, url);
    }
    Ok(builder)
}
