//! The client for an address, set up by the environment.

use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};

use super::request::failure;
use super::s3;
use crate::error::{Error, Result};
use crate::io::store::lock;
use crate::io::store::url::{Service, Url};

const KEPT_CLIENTS: usize = 16;
/// How the names of the variables start that set a client up.
const VARIABLES: [&str; 4] = ["AWS_", "AZURE_", "AZURITE_", "GOOGLE_"];

type Client = Arc<dyn ObjectStore>;

/// A client for the bucket of `url`, or on the web for its one file. Recent ones are kept, with
/// their connections and credentials.
pub(in crate::io::store) fn client(service: Service, url: Url<'_>) -> Result<Client> {
    static CLIENTS: Mutex<Vec<(String, Client)>> = Mutex::new(Vec::new());
    let variables = env::vars_os().filter(|(name, _)| {
        let name = name.as_encoded_bytes();
        (VARIABLES.iter()).any(|start| name.starts_with(start.as_bytes()))
    });
    // The child of a fork must not share its parent's connections.
    let (variables, process) = (Vec::from_iter(variables), std::process::id());
    let file = (service == Service::Web).then_some(url.key);
    let place = (url.scheme, url.bucket, url.settings, file);
    let settings = format!("{:?}", (place, variables, process));
    let mut clients = lock(&CLIENTS);
    if let Some((_, client)) = clients.iter().find(|(known, _)| *known == settings) {
        return Ok(client.clone());
    }
    let client = match service {
        Service::S3 => s3::connect(checked_bucket(url)?, url.settings)?,
        Service::Azure => azure(url)?,
        Service::Google => google(url)?,
        Service::Web => web(url)?,
    };
    clients.insert(0, (settings, client.clone()));
    clients.truncate(KEPT_CLIENTS);
    Ok(client)
}

/// At most this many attempts at one request, or 10.
pub(super) fn retries(attempts: Option<usize>) -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            max_backoff: Duration::from_secs(3),
            ..BackoffConfig::default()
        },
        max_retries: attempts.unwrap_or(10).saturating_sub(1),
        // Time for one more attempt after one that has timed out.
        retry_timeout: Duration::from_secs(45),
    }
}

fn checked_bucket<'a>(Url { bucket, .. }: Url<'a>) -> Result<&'a str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte);
    if bucket.trim_matches('.').is_empty() || !bucket.bytes().all(is_allowed) {
        let message = format_args!("{bucket:?} is not the name of a bucket");
        return Err(Error::invalid_argument(message));
    }
    Ok(bucket)
}

fn azure(url: Url<'_>) -> Result<Client> {
    let (mut builder, bucket) = (MicrosoftAzureBuilder::from_env(), checked_bucket(url)?);
    builder = match url.settings {
        "" => builder.with_container_name(bucket),
        "anonymous" if !bucket.contains('.') => {
            (builder.with_container_name(bucket)).with_skip_signature(true)
        }
        container if bucket.contains('.') && !container.contains(':') => {
            builder.with_url(format!("abfss://{container}@{bucket}"))
        }
        _ => return Err(has_credentials("set AZURE_STORAGE_ACCOUNT_KEY")),
    };
    let endpoint = builder.get_config_value(&AzureConfigKey::Endpoint);
    // As for S3, an `http://` endpoint needs no further setting.
    if endpoint.is_some_and(|url| url.starts_with("http://"))
        && env::var_os("AZURE_ALLOW_HTTP").is_none()
    {
        builder = builder.with_allow_http(true);
    }
    let client = builder.with_retry(retries(None)).build();
    Ok(Arc::new(client.map_err(failure)?))
}

fn google(url: Url<'_>) -> Result<Client> {
    let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(checked_bucket(url)?);
    let builder = match url.settings {
        "" => builder,
        "anonymous" => builder.with_skip_signature(true),
        _ => return Err(has_credentials("set GOOGLE_APPLICATION_CREDENTIALS")),
    };
    let client = builder.with_retry(retries(None)).build();
    Ok(Arc::new(client.map_err(failure)?))
}

/// The whole address is the store's root, so that its escapes and its query reach the server.
fn web(url: Url<'_>) -> Result<Client> {
    let address = url.web_address();
    let address = address.ok_or_else(|| has_credentials("use a signed address"))?;
    let is_plain = url.scheme.eq_ignore_ascii_case("http").to_string();
    let builder = HttpBuilder::new().with_config(ClientConfigKey::AllowHttp, is_plain);
    let client = builder.with_url(address).with_retry(retries(None)).build();
    Ok(Arc::new(client.map_err(failure)?))
}

fn has_credentials(remedy: &str) -> Error {
    Error::invalid_argument(format_args!("an address takes no credentials; {remedy}"))
}
