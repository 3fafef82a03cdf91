// The page is the same for every app. The key in its address's fragment opens one.

import { Api, Pacer } from "./api.js";
import { tokenForm } from "./approval.js";
import { Chat } from "./chat.js";
import { element, fill } from "./dom.js";

const welcome = document.getElementById("welcome");

function say(title, text, ...more) {
  const icon = element("img", { src: "../-/icon.svg", alt: "", width: 48, height: 48 });
  fill(welcome, icon, element("h2", {}, title), element("p", { dir: "auto" }, text), ...more);
}

async function describe(api) {
  for (const pacer = new Pacer(500, 5000); ; await pacer.wait()) {
    try {
      return await api.info();
    } catch (error) {
      if (!error.mayPass) throw error;
      say("Reconnecting", error.message);
    }
  }
}

function introduce({ name, description, chat_input }) {
  document.title = document.getElementById("name").textContent = name;
  say(name, description || (chat_input ? "What would you like to ask?" : ""));
}

async function open(api) {
  let app;
  try {
    app = await describe(api);
  } catch (error) {
    const why = error.status === 401 ? "The key is wrong, or has been replaced." : error.message;
    return say("This link does not work", `${why} Ask the app's owner for a new link.`, tokenForm(open));
  }
  new Chat(api, app, introduce).open();
}

const options = new URLSearchParams(location.hash.slice(1));
if (["light", "dark"].includes(options.get("theme"))) {
  document.documentElement.style.colorScheme = options.get("theme");
}
addEventListener("hashchange", () => location.reload());
if (options.get("key")) {
  open(new Api(options.get("key")));
} else {
  say("This link has no key", "A whole link ends in #key=… Ask the app's owner.", tokenForm(open));
}
