// Signs in, then hands over to the frame.

import { call } from "./core/api.js";
import { session, takeTokenFromLink } from "./core/session.js";
import { applyTheme } from "./core/theme.js";
import { showFrame } from "./frame.js";
import { showSignIn } from "./pages/sign-in.js";

async function enter() {
  session.caller = await call("GetCaller");
  showFrame();
}

applyTheme();
takeTokenFromLink();
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());

if (session.token) enter().catch((error) => showSignIn(enter, error));
else showSignIn(enter);
