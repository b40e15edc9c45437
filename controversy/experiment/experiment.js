// Runs the plan in index.html. Its names and sentences only ever reach the page through text().
"use strict";

const plan = JSON.parse(document.getElementById("plan").textContent);

function text(content, tag = "span") {
  const element = document.createElement(tag);
  element.textContent = content;
  return element.outerHTML;
}

function picture(file) {
  const image = Object.assign(document.createElement("img"), { src: file, alt: "" });
  image.style.height = `${plan.display}px`;
  return image.outerHTML;
}

function display(trial) {
  if (trial.expected !== null) {
    return text(`To show that you are reading, choose "${plan.options[trial.expected]}".`, "p");
  }
  const each = trial.shown
    .map((id) => plan.stimuli[id])
    .map((own) => (own.file ? picture(own.file) : text(own.text, "p")));
  const above = plan.reference ? `<div class="shown">${picture("reference.png")}</div>` : "";
  return `${above}<div class="shown">${each.join("")}</div>${text(plan.question, "p")}`;
}

function answer(trial, response) {
  if (trial.expected !== null) return response;
  if (plan.task === "pick") return trial.shown[response];
  if (plan.task === "class") return `#${response}`;
  if (plan.task !== "ratings") return response + 1;
  return JSON.stringify(plan.classes.map((_, n) => response[`Q${n}`] / (plan.options.length - 1)));
}

function screen(jsPsych, trial) {
  const labels = plan.options.map((option) => text(option));
  const form =
    plan.task === "ratings" && trial.expected === null
      ? {
          type: jsPsychSurveyLikert,
          preamble: display(trial),
          scale_width: 420,
          questions: plan.classes.map((name) => ({ prompt: text(name), labels, required: true })),
        }
      : { type: jsPsychHtmlButtonResponse, stimulus: display(trial), choices: labels };
  const shown = Object.fromEntries(trial.shown.map((id, n) => [`stimulus_${n + 1}`, id]));
  return {
    ...form,
    post_trial_gap: 250,
    data: { trial: trial.trial, expected: trial.expected, ...shown },
    on_load() {
      const rows = document.querySelectorAll(".shown");
      const hide = () => rows.forEach((row) => (row.style.visibility = "hidden"));
      if (plan.duration) jsPsych.pluginAPI.setTimeout(hide, plan.duration);
    },
    on_finish(data) {
      data.answer = answer(trial, data.response);
    },
  };
}

// A participant's number picks their order, so that consecutive numbers are counterbalanced.
function groupOf(participant, parameters) {
  const given = parameters.group ?? participant;
  if (/^\d{1,9}$/.test(given)) return (Number(given) + plan.orders.length - 1) % plan.orders.length;
  const hash = [...participant].reduce((sum, c) => (31 * sum + c.codePointAt(0)) % 1000003, plan.seed);
  return hash % plan.orders.length;
}

function run(parameters, jatos) {
  const named = ["participant", "subject", "PROLIFIC_PID", "workerId"].map((key) => parameters[key]);
  const given = String(named.find(Boolean) ?? jatos?.workerId ?? crypto.getRandomValues(new Uint32Array(2)).join("_"));
  // The id goes into a file's name and a spreadsheet.
  const participant = given.replace(/[^\p{L}\p{N}_.-]|^[-.]/gu, (c) => `_${c.codePointAt(0)}_`);
  const group = groupOf(participant, parameters);
  const jsPsych = initJsPsych({
    on_finish() {
      const data = jsPsych.data.get().ignore(["stimulus", "question_order"]);
      if (jatos) return jatos.endStudy(data.csv());
      data.localSave("csv", `results-${participant}.csv`);
      document.body.innerHTML = text("Thank you. Your answers have been downloaded.", "p");
    },
  });
  jsPsych.data.addProperties({ subject: participant, group: group + 1 });
  const images = Object.values(plan.stimuli).map((own) => own.file).filter(Boolean);
  document.getElementById("failed").remove();
  jsPsych.run([
    { type: jsPsychPreload, images: plan.reference ? [...images, "reference.png"] : images },
    {
      type: jsPsychHtmlButtonResponse,
      stimulus: `<p>On each screen, answer this question:</p>${text(plan.question, "h3")}`,
      choices: ["Start"],
    },
    ...plan.orders[group].map((trial) => screen(jsPsych, trial)),
  ]);
}

if (window.jatos) jatos.onLoad(() => run(jatos.urlQueryParameters, jatos));
else run(Object.fromEntries(new URLSearchParams(location.search)));
