const slot = document.getElementById("slot");
function filter() {
  let shown = 0;
  for (const sentence of document.querySelectorAll("article")) {
    sentence.hidden = slot.value !== "" && !sentence.dataset.slots.split(" ").includes(slot.value);
    shown += !sentence.hidden;
  }
  document.getElementById("shown").value = `Sentences with mistakes: ${shown}`;
}
slot.addEventListener("change", filter);
filter();
