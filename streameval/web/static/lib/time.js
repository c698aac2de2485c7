// Times as text, all in one zone. Times are epoch seconds; "wall" seconds read as local if
// printed as UTC.

const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const FIRST_MONDAY = 4 * DAY;

let zone = null;

/** Use the named zone, or the browser's if there is no name or it does not know the name. */
function setZone(name) {
  if (zone && zone.asked === name) return;
  const options = { hourCycle: "h23", timeZone: name };
  for (const key of ["year", "month", "day", "hour", "minute", "second"]) options[key] = "numeric";
  try {
    const format = new Intl.DateTimeFormat("en", options);
    zone = { asked: name, name: name ?? format.resolvedOptions().timeZone, format };
  } catch {
    setZone(undefined);
  }
}

function toWall(time) {
  const whole = Math.floor(time);
  const parts = zone.format.formatToParts(whole * 1000).map(({ type, value }) => [type, +value]);
  const { year, month, day, hour, minute, second } = Object.fromEntries(parts);
  return Date.UTC(year, month - 1, day, hour, minute, second) / 1000 + (time - whole);
}

function fromWall(wall) {
  const guess = 2 * wall - toWall(wall);
  return wall - (toWall(guess) - guess);
}

function calendar(time) {
  const date = new Date(toWall(time) * 1000);
  const [day, clock] = date.toISOString().split("T");
  return {
    date: day,
    clock: clock.slice(0, 8),
    year: String(date.getUTCFullYear()),
    month: MONTHS[date.getUTCMonth()],
    day: date.getUTCDate(),
    isMidnight: clock.startsWith("00:00:00"),
  };
}

/** A live page leaves out today's date. */
function moment(time) {
  const { date, clock } = calendar(time);
  return !isReport() && date === calendar(Date.now() / 1000).date ? clock : `${date} ${clock}`;
}

/** The monitor's sentences give times in UTC. */
const inOurZone = (sentence) =>
  sentence.replace(/(\d{4}-\d\d-\d\d) (\d\d:\d\d(?::\d\d)?) UTC/g, (text, date, clock) => {
    const time = Date.parse(`${date}T${clock}Z`) / 1000;
    return Number.isNaN(time) ? text : moment(time);
  });

function timeSpanName(start, end) {
  const [from, to, last] = [start, end, end - 1].map(calendar);
  if (from.isMidnight && to.isMidnight) {
    if (from.date === last.date) return from.date;
    const isMonth = from.day === 1 && to.day === 1 && end - start < 32 * DAY;
    return isMonth ? `${from.month} ${from.year}` : `${from.date} to ${last.date}`;
  }
  const clock = (at) => at.clock.slice(0, start % MINUTE || end % MINUTE ? 8 : 5);
  const endDate = from.date === last.date ? "" : `${to.date} `;
  return `${from.date} ${clock(from)} to ${endDate}${clock(to)}`;
}

const periodName = (axis, [start, end]) =>
  axis === "rows" ? `outcomes ${count(start + 1)} to ${count(end)}` : timeSpanName(start, end);

function monthStarts(start, end, months) {
  const first = new Date(toWall(start) * 1000);
  const index = first.getUTCFullYear() * 12 + first.getUTCMonth();
  const starts = [];
  for (let at = index - (index % months); !(starts.at(-1) > end); at += months)
    starts.push(fromWall(Date.UTC(Math.floor(at / 12), at % 12) / 1000));
  return starts;
}

function stepStarts(start, end, step) {
  const first = Math.floor((toWall(start) - FIRST_MONDAY) / step) * step + FIRST_MONDAY;
  const length = Math.ceil((end - start) / step) + 3;
  return Array.from({ length }, (_, at) => fromWall(first + at * step));
}

/** At most `most` round times in a range, as [time, label]. A label adds only what has changed. */
function timeTicks([start, end], most) {
  const least = (end - start) / most;
  const step = [
    ...[1, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((each) => each * unit)),
    ...[1, 2, 3, 6, 12].map((each) => each * HOUR),
    ...[1, 2, 3, 5, 7, 14].map((each) => each * DAY),
  ].find((each) => each >= least);
  const months =
    [1, 2, 3, 6].find((each) => each * 30 * DAY >= least) ?? 12 * Math.ceil(least / (365 * DAY));
  const times = step ? stepStarts(start, end, step) : monthStarts(start, end, months);
  let above = null;
  return [...new Set(times)]
    .filter((time) => time >= start && time <= end)
    .map((time) => {
      const { clock, day, month, year } = calendar(time);
      const [label, context] =
        step < DAY
          ? [clock.slice(0, step < MINUTE ? 8 : 5), `${day} ${month} ${year}`]
          : [step ? `${day} ${month}` : month, year];
      const lines = context === above ? [label] : [label, context];
      above = context;
      return [time, lines.join("<br>")];
    });
}
