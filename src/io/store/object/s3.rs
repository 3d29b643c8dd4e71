//! S3 clients, set up by the environment and by the address.

use std::env;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{ClientConfigKey, ObjectStore};
use percent_encoding::percent_decode_str;

use super::clients::retries;
use super::request::failure;
use crate::error::{Error, Result};

pub(super) fn connect(bucket: &str, in_address: &str) -> Result<Arc<dyn ObjectStore>> {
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
    let retry = retries(attempts);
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
