use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use slotwise::{Corpus, Dataset, Example, Method, Model, Shape, Start, TrainOptions};

use crate::data::DataArgs;
use crate::train::{method_parser, setting};

const INVERSE_SENTENCES: usize = 20_000;

/// Train a start on many schemas, to train later models from
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  slotwise start projects/ intents.yml --schema-by file,intent -o my-start"
)]
pub struct Args {
    /// Files or folders of labelled sentences, a corpus each
    #[arg(required = true, value_name = "CORPUS")]
    corpora: Vec<PathBuf>,
    /// The folder to save the start in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// What shares a set of slots: one value for all corpora, or one for each
    #[arg(long, value_enum, value_delimiter = ',', default_value = "file")]
    schema_by: Vec<SchemaBy>,
    /// Each corpus's share of the training: one value for all, or one for each
    #[arg(long, value_delimiter = ',', default_value = "1")]
    weights: Vec<f32>,
    /// The method that it is for
    #[arg(long, default_value = "inverse", ignore_case = true, value_parser = method_parser())]
    method: Method,
    /// Change a setting of the method; `train --help` lists them
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = setting)]
    set: Vec<(String, String)>,
    /// For inverse, the shape of the start and of models trained from it [default: accurate]
    #[arg(long, value_enum)]
    shape: Option<ShapeArg>,
    /// How many sentences to draw [default: 20000 for inverse, else by the method]
    #[arg(long, value_name = "N")]
    sentences: Option<usize>,
    /// A hub id or folder of a checkpoint [default: the method's own]
    #[arg(long, value_name = "HUB_ID|DIR")]
    base: Option<String>,
    /// The same data and seed give the same start
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    #[command(flatten)]
    data: DataArgs,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum SchemaBy {
    /// The sentences of one file
    File,
    /// Those of one intent
    Intent,
    /// Those whose intents agree up to the first `_`, `/` or `.`
    IntentPrefix,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum ShapeArg {
    /// The whole base and two rounds
    Accurate,
    /// Two decoder layers, bare slot names and one round
    Fast,
}

impl SchemaBy {
    fn split(self, dataset: Dataset) -> Vec<Vec<Example>> {
        let mut schemas = BTreeMap::<_, Vec<_>>::new();
        for (example, origin) in dataset.examples.into_iter().zip(dataset.origins) {
            let intent = example.intent.as_deref().unwrap_or_default();
            let key = match self {
                Self::File => (origin.file, String::new()),
                Self::Intent => (0, intent.to_owned()),
                Self::IntentPrefix => {
                    (0, intent.split(['_', '/', '.']).next().unwrap_or_default().to_owned())
                }
            };
            schemas.entry(key).or_default().push(example);
        }
        schemas.into_values().collect()
    }
}

pub fn run(args: Args) -> Result<()> {
    if [args.schema_by.len(), args.weights.len()]
        .iter()
        .any(|&given| given != 1 && given != args.corpora.len())
    {
        return Err(crate::usage("--schema-by and --weights take one value, or one for each corpus"));
    }
    Model::check_destination(&args.output)?;
    let mut corpora = Vec::new();
    for ((path, by), &weight) in
        args.corpora.iter().zip(args.schema_by.iter().cycle()).zip(args.weights.iter().cycle())
    {
        let schemas = by.split(args.data.read(&[path])?);
        crate::say(format_args!("{}: {} schemas", path.display(), schemas.len()));
        corpora.push(Corpus { weight, ..Corpus::new(schemas) });
    }
    let blank = args.shape.map(|shape| match shape {
        ShapeArg::Accurate => Shape::Accurate.blank(args.base.clone()),
        ShapeArg::Fast => Shape::Fast.blank(args.base.clone()),
    });
    let options = TrainOptions {
        from: blank.transpose()?.map_or(Start::None, |model| Start::Model(Box::new(model))),
        method: Some(args.method),
        settings: args.set.into_iter().collect(),
        base: args.base,
        seed: args.seed,
        sources: corpora,
        source_sentences: args.sentences.or((args.method == Method::Inverse).then_some(INVERSE_SENTENCES)),
        observer: crate::progress::observer(),
        ..TrainOptions::default()
    };
    Ok(slotwise::train_start(&options)?.save(&args.output)?)
}
