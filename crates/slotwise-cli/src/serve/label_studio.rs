//! The protocol of Label Studio's ML backends. Its requests carry passwords, so no message quotes one.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use quick_xml::events::{BytesStart, Event};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use slotwise::Tagged;

use super::Server;
use super::refusal::{Body, Refusal};

#[derive(Deserialize)]
pub struct Request {
    tasks: Vec<Task>,
    label_config: String,
}

#[derive(Deserialize)]
struct Task {
    data: Map<String, Value>,
}

/// What a project's labelling interface calls things.
#[derive(Debug, Default, PartialEq)]
struct Interface {
    from_name: String,
    to_name: String,
    /// Where a task keeps its text.
    key: String,
    labels: Vec<String>,
}

pub async fn setup(State(server): State<Arc<Server>>, _: Body<IgnoredAny>) -> Json<Value> {
    Json(json!({ "model_version": server.model_version }))
}

/// The server never trains, so it knows no event.
pub async fn webhook(_: Body<IgnoredAny>) -> Json<Value> {
    Json(json!({ "status": "Unknown event" }))
}

pub async fn predict(
    State(server): State<Arc<Server>>,
    Body(request): Body<Request>,
) -> Result<Json<Value>, Refusal> {
    let interface = Interface::parse(&request.label_config)
        .map_err(|cause| Refusal::invalid(format!("label_config: {cause}")))?;
    let texts = request.tasks.iter().enumerate().map(|(index, task)| {
        let text = task.data.get(&interface.key).and_then(Value::as_str).map(String::from);
        text.ok_or_else(|| {
            Refusal::invalid(format!("task {} has no text under `{}`", index + 1, interface.key))
        })
    });
    let answers = server.queue.tag(texts.collect::<Result<_, _>>()?, false).await?;
    let results = answers.iter().map(|answer| interface.prediction(&answer.tagged, &server.model_version));
    Ok(Json(json!({ "results": Vec::from_iter(results) })))
}

impl Interface {
    /// Takes the first `<Labels>` that marks a `<Text>`.
    fn parse(config: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let attribute = |tag: &BytesStart, name: &str| -> Result<String, quick_xml::Error> {
            Ok(tag
                .try_get_attribute(name)?
                .map(|found| found.unescape_value())
                .transpose()?
                .unwrap_or_default()
                .into())
        };
        let (mut reader, mut controls, mut texts) =
            (quick_xml::Reader::from_str(config), Vec::<Self>::new(), Map::new());
        let mut in_labels = false;
        loop {
            match reader.read_event()? {
                Event::Start(tag) | Event::Empty(tag) => match tag.name().as_ref() {
                    b"Labels" => {
                        controls.push(Self {
                            from_name: attribute(&tag, "name")?,
                            to_name: attribute(&tag, "toName")?,
                            ..Self::default()
                        });
                        in_labels = true;
                    }
                    b"Label" if in_labels => {
                        controls.last_mut().expect("just pushed").labels.push(attribute(&tag, "value")?)
                    }
                    b"Text" => drop(texts.insert(attribute(&tag, "name")?, attribute(&tag, "value")?.into())),
                    _ => {}
                },
                Event::End(tag) => in_labels &= tag.name().as_ref() != b"Labels",
                Event::Eof => break,
                _ => {}
            }
        }
        let with_key = |control: Self| {
            Some(Self { key: texts.get(&control.to_name)?.as_str()?.strip_prefix('$')?.into(), ..control })
        };
        Ok(controls
            .into_iter()
            .find_map(with_key)
            .ok_or("it needs <Labels> whose toName is a <Text value=\"$key\">")?)
    }

    /// The project's own spelling of `slot`. A project that lists its labels cannot show any other.
    fn label<'a>(&'a self, slot: &'a str) -> Option<&'a str> {
        if self.labels.is_empty() || self.labels.iter().any(|label| label == slot) {
            return Some(slot);
        }
        self.labels.iter().map(String::as_str).find(|label| label.eq_ignore_ascii_case(slot))
    }

    fn prediction(&self, tagged: &Tagged, model_version: &str) -> Value {
        let shown =
            Vec::from_iter(tagged.slots.iter().filter_map(|found| Some((found, self.label(&found.slot)?))));
        // An `f32` gains digits on its way into a `Value`.
        let rounded = |score: f32| (f64::from(score) * 1e4).round() / 1e4;
        // Active learning shows the least certain task first.
        let score = shown.iter().filter_map(|(found, _)| found.score).reduce(f32::min).unwrap_or(0.0);
        let result = shown.iter().map(|(found, label)| {
            let value = json!({ "start": found.start, "end": found.end, "text": found.value, "labels": [label] });
            json!({ "from_name": self.from_name, "to_name": self.to_name, "type": "labels", "score": found.score.map(rounded), "value": value })
        });
        json!({ "model_version": model_version, "score": rounded(score), "result": Vec::from_iter(result) })
    }
}
