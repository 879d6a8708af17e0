"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const defects = data.defects.map((row) => Object.fromEntries(data.columns.map((name, i) => [name, row[i]])));
const colours = new Map(data.classes);
const STATUSES = new Map([["new", "new"], ["grown", "grown"], ["still_there", "still there"], ["gone", "gone"]]);
// From the lowest score that each takes: a background, and text that shows on it.
const BANDS = [[80, "#2c7bb6", "#fff"], [60, "#8cc3dd", "#000"], [40, "#fdae61", "#000"], [20, "#e8562f", "#000"], [0, "#8f0d1f", "#fff"]];
const PAGE = 50, WORST = 8, CLICK_PIXELS = 14;
const hidden = { class: new Set(), status: new Set() };
let shown = defects, listed = 0;

// Whatever is passed as a child stays text.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
const byId = (id) => document.getElementById(id);
const bandOf = (score) => BANDS.find(([lowest]) => score >= lowest);
const clock = (seconds) => `${Math.floor(seconds / 60)}:${(Math.floor(seconds * 10) % 600 / 10).toFixed(1).padStart(4, "0")}`;
const source = (defect) => defect.file + (defect.seconds === null ? "" : ` at ${clock(defect.seconds)}`);
const item = (onclick, ...children) => element("li", {}, element("button", { onclick }, ...children));

function badge(score, text = Math.round(score)) {
  const [, background, colour] = bandOf(score);
  return element("span", { className: "score", style: `background:${background};color:${colour}` }, text);
}

const map = L.map("map", { preferCanvas: true, maxZoom: 22, zoomSnap: 0.25, fadeAnimation: false });
map.attributionControl.setPrefix("Leaflet");
L.control.scale({ imperial: false }).addTo(map);
const placed = defects.filter((defect) => defect.latitude !== null);
const extent = L.latLngBounds([...placed.map((d) => [d.latitude, d.longitude]), ...data.segments.flatMap((s) => s.line)]);
if (extent.isValid()) map.fitBounds(extent, { padding: [30, 30], maxZoom: 20 });
else map.setView([0, 0], 2);
for (const defect of placed) defect.point = map.project([defect.latitude, defect.longitude], 0);

const basemap = L.tileLayer(data.basemap, {
  maxNativeZoom: 19,
  maxZoom: 22,
  attribution: data.basemap.includes("openstreetmap") ? "© OpenStreetMap contributors" : "",
});
byId("basemap").checked = false; // a browser may restore it
byId("basemap").onchange = ({ target }) => (target.checked ? basemap.addTo(map) : basemap.remove());

function defectCard(defect) {
  const size = defect.estimated_length_m !== null ? `about ${defect.estimated_length_m.toFixed(1)} m long`
    : defect.estimated_area_m2 !== null ? `about ${defect.estimated_area_m2.toFixed(2)} m²` : "size unknown";
  const dates = [...new Set([defect.first_seen, defect.last_seen].filter(Boolean).map((date) => date.slice(0, 10)))];
  const place = { camera: "Marked where the camera was.", none: "It has no position." }[defect.placement];
  const gone = defect.status === "gone" && defect.last_checked && `Not there on ${defect.last_checked.slice(0, 10)}`;
  const lines = [`Confidence ${defect.confidence.toFixed(2)}, ${size}`, dates.length && `Seen ${dates.join(" to ")}`, gone, place];
  return element("div", { className: "card" },
    element("b", {}, `${defect.class} #${defect.id}, ${STATUSES.get(defect.status)}`),
    element("img", { src: defect.picture, alt: "The damage", onload: () => popup.isOpen() && popup.update() }),
    ...lines.filter(Boolean).map((line) => element("div", {}, line)),
    element("small", {}, source(defect)));
}

function segmentCard(segment) {
  const rates = [...colours.keys()].filter((name) => segment[`${name}_per_km`]);
  return element("div", { className: "card" },
    badge(segment.score), element("b", {}, segmentTitle(segment)),
    element("div", {}, `${segment.defects} defects in ${Math.round(segment.length_m)} m`),
    ...rates.map((name) => element("div", {}, `${name}: ${segment[`${name}_per_km`]} per km`)));
}
const segmentTitle = (segment) => `${segment.name ?? "Segment"} #${segment.id}`;
const popup = L.popup({ maxWidth: 260 });
const open = (place, card) => popup.setLatLng(place).setContent(card).openOn(map);

function goTo(defect) {
  if (defect.point) map.setView([defect.latitude, defect.longitude], Math.max(map.getZoom(), 19), { animate: false });
  open(map.getCenter(), defectCard(defect));
}

// Defects are painted on tiles: a layer object for each of thousands would make every move slow.
const Dots = L.GridLayer.extend({
  createTile({ x, y, z }) {
    const ratio = window.devicePixelRatio, scale = 2 ** z, radius = Math.min(6, Math.max(2, z - 13));
    const tile = element("canvas", { width: 256 * ratio, height: 256 * ratio });
    const context = tile.getContext("2d"), taken = new Set();
    context.scale(ratio, ratio);
    for (const defect of shown) {
      if (!defect.point) continue;
      const left = defect.point.x * scale - 256 * x, top = defect.point.y * scale - 256 * y;
      if (left < -12 || left > 268 || top < -12 || top > 268) continue;
      const cell = Math.floor(left / 2) * 1000 + Math.floor(top / 2);
      if (taken.has(cell)) continue;
      taken.add(cell);
      context.beginPath();
      if (defect.status === "grown") context.rect(left - radius, top - radius, 2 * radius, 2 * radius);
      else context.arc(left, top, radius, 0, 2 * Math.PI);
      context.fillStyle = defect.status === "gone" ? "#fff" : colours.get(defect.class);
      context.strokeStyle = defect.status === "gone" ? "#8a949c" : "#1c2226";
      context.lineWidth = radius * (defect.status === "new" ? 0.4 : 0.15);
      context.fill();
      context.stroke();
    }
    return tile;
  },
});
map.createPane("dots").style.cssText = "z-index:450;pointer-events:none";
const dots = new Dots({ pane: "dots", maxZoom: 22, updateWhenZooming: false }).addTo(map);

function openDefectAt(place) {
  const at = map.project(place, 0);
  let nearest = null, reach = CLICK_PIXELS / 2 ** map.getZoom();
  for (const defect of shown) {
    const distance = defect.point ? at.distanceTo(defect.point) : Infinity;
    if (distance < reach) [nearest, reach] = [defect, distance];
  }
  return nearest && open([nearest.latitude, nearest.longitude], defectCard(nearest));
}
map.on("click", ({ latlng }) => openDefectAt(latlng));

for (const segment of data.segments) {
  const style = { color: bandOf(segment.score)[1], weight: 14, lineCap: "butt", bubblingMouseEvents: false };
  segment.layer = L.polyline(segment.line, style).addTo(map)
    .on("click", ({ latlng }) => openDefectAt(latlng) || open(latlng, segmentCard(segment)));
}
byId("scale").append(...BANDS.map(([lowest]) => badge(lowest, `${lowest}+`)));
const worst = data.segments.filter((segment) => segment.defects).sort((a, b) => a.score - b.score).slice(0, WORST);
byId("worst").append(...worst.map((segment) => item(() => {
  map.fitBounds(segment.layer.getBounds(), { padding: [40, 40], maxZoom: 20, animate: false });
  open(segment.layer.getCenter(), segmentCard(segment));
}, badge(segment.score), `${segmentTitle(segment)}: ${segment.defects} in ${Math.round(segment.length_m)} m`)));
if (!worst.length) byId("worst").append(data.segments.length ? "No segment has damage." : "There is no route to divide.");

function listMore() {
  byId("list").append(...shown.slice(listed, (listed += PAGE)).map((defect) =>
    item(() => goTo(defect), `${defect.class} #${defect.id}, ${STATUSES.get(defect.status)} `, element("small", {}, source(defect)))));
  byId("more").hidden = listed >= shown.length;
}
byId("more").onclick = listMore;

function refresh() {
  shown = defects.filter((defect) => !hidden.class.has(defect.class) && !hidden.status.has(defect.status));
  byId("count").textContent = `${shown.length.toLocaleString("en")} of ${defects.length.toLocaleString("en")} defects`;
  byId("list").replaceChildren();
  listed = 0;
  listMore();
  map.closePopup();
  dots.redraw();
}

function filter(key, value, title, style) {
  const onchange = ({ target }) => {
    hidden[key][target.checked ? "delete" : "add"](value);
    refresh();
  };
  const count = defects.filter((defect) => defect[key] === value).length;
  return element("label", {}, element("input", { type: "checkbox", checked: true, onchange }),
    element("i", { style }), `${title} (${count.toLocaleString("en")})`);
}
const STATUS_STYLES = { new: "background:#bbb;border-width:3px;width:.45rem;height:.45rem", grown: "background:#bbb;border-radius:0", still_there: "background:#bbb", gone: "border-color:#8a949c" };
byId("classes").append(...[...colours].map(([name, colour]) => filter("class", name, name, `background:${colour}`)));
byId("statuses").append(...[...STATUSES].map(([status, title]) => filter("status", status, title, STATUS_STYLES[status])));
refresh();
