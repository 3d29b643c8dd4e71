//! Queries a Ray dataset from a DataFusion `SessionContext`.
//!
//!     cargo run --features datafusion --example datafusion -- tests/data/corpus/ray/partitioned
//!
//! The dataset is the table `raw`, and unpacked it is `unpacked`. Further arguments are queries.

use std::error::Error;
use std::sync::Arc;

use arrow_pickle::io::{Dataset, ReadOptions};
use arrow_pickle::sql::{DatasetTable, register};
use arrow_pickle::unpack::Options;
use datafusion::prelude::SessionContext;

const QUERIES: [&str; 3] = [
    "select * from raw limit 3",
    "select pickle_class(obj) as class, count(*) as n from raw group by 1 order by 1",
    "select * from unpacked limit 3",
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let path = args.next().ok_or("usage: datafusion PATH [QUERY]..")?;
    let mut queries = Vec::from_iter(args);
    if queries.is_empty() {
        queries.extend(QUERIES.map(String::from));
    }

    let context = SessionContext::new();
    register(&context)?;
    let dataset = Dataset::open(path, &ReadOptions::new())?;
    let unpacked = DatasetTable::try_unpacked(dataset.clone(), &Options::new())?;
    context.register_table("raw", Arc::new(DatasetTable::new(dataset)))?;
    context.register_table("unpacked", Arc::new(unpacked))?;

    tokio::runtime::Runtime::new()?.block_on(async {
        for query in queries {
            println!("{query}");
            context.sql(&query).await?.show().await?;
        }
        Ok(())
    })
}
