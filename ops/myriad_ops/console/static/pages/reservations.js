import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date } from "../core/format.js";
import { session } from "../core/session.js";
import { ask, choice, field } from "../ui/dialog.js";
import { card, jobLinks, named, status } from "../ui/parts.js";
import { table } from "../ui/table.js";

const EVERY_MS = 10000;

/** An admin sees it even while there are none. */
export function reservationsCard() {
  const feed = new Feed(() => call("ListReservations", { page_size: 200 }), { everyMs: EVERY_MS });
  const books = session.isAdmin;
  const columns = {
    "~Reservation": (each) => named(h("b", each.tenant || "Another tenant"), [each.id, each.note && ` · ${each.note}`]),
    Pool: (each) => each.pool,
    ">Chips": (each) => named(count(each.chips), each.chips_out_of_service > 0 && `${count(each.chips_out_of_service)} out of service`),
    Start: (each) => (each.is_active ? status("active", "Begun") : date(each.start_unix_s)),
    End: (each) => date(each.end_unix_s),
    ">In use now": (each) => [count(each.chips_leased), jobLinks(each.running_jobs, 2)],
    ">": books && ((each) => h("button", { onclick: () => cancel(each, feed) }, "Cancel")),
  };
  return feed.showIfAny(
    ({ reservations }) =>
      (books || reservations.length > 0) &&
      card(
        { title: "Reservations", aside: books && h("button", { onclick: () => book(feed) }, "Reserve chips") },
        reservations.length ? table(columns, reservations, (each) => each.id) : h("p.note", "No chips are reserved."),
      ),
  );
}

function cancel({ id }, feed) {
  const act = () => call("DeleteReservation", { id }).then(() => feed.refresh());
  ask({ title: `Cancel ${id}?`, text: "Its chips become free to all. Jobs on them go on.", verb: "Cancel the reservation", isDangerous: true, act });
}

function book(feed) {
  const { tenants = [], pools = [] } = cluster().data ?? {};
  const moment = (name) => h("input", { name, type: "datetime-local", required: true });
  const fields = [
    field("Tenant", choice("tenant", tenants.map(({ name }) => name))),
    field("Pool", choice("pool", pools.filter(({ driver }) => driver !== "slurm").map(({ name }) => name))),
    field("Chips", h("input", { name: "chips", type: "number", min: "1", required: true })),
    field("From", moment("at"), "Until then they are lent to others."),
    field("Until", moment("until")),
  ];
  const unixS = (local) => new Date(local).getTime() / 1000;
  const act = ({ tenant, pool, chips, at, until }) =>
    call("CreateReservation", { spec: { tenant, pool, chips: +chips, at: unixS(at), until: unixS(until) } }).then(() => feed.refresh());
  ask({ title: "Reserve chips", fields, verb: "Reserve", act });
}
