import { h, update } from "../core/dom.js";
import { session } from "../core/session.js";
import { field } from "../ui/dialog.js";

/** `enter` tries the session's token. `error` is why it failed before. */
export function showSignIn(enter, error) {
  const problem = h("p.problem", { role: "alert" }, error && explain(error));
  const token = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "myriad_…" });

  function onsubmit(event) {
    event.preventDefault();
    const given = token.value.trim();
    if (!/^[!-~]+$/.test(given)) return update(problem, "That holds characters that no token has. Copy it again.");
    session.token = given;
    enter().catch((failed) => update(problem, explain(failed)));
  }

  const form = h(
    "form.card",
    { onsubmit },
    h("img", { src: "console/static/icon.svg", alt: "" }),
    h("h1", "Sign in to Myriad"),
    field("Token", token),
    problem,
    h("button.primary", "Sign in"),
    h("p", "An admin can give you a token, and ", h("code", "myriad console"), " prints a link that signs you in. It is kept only until this tab closes."),
  );
  document.body.replaceChildren(h("main.sign-in", form));
  token.focus();
}

function explain(error) {
  return error.status === 401 ? "This server does not accept the token. It may be mistyped, expired or revoked." : error.message;
}
