// The parts of the API's replies that the dashboard reads. openapi.json describes them whole.

declare const Chart: typeof import("chart.js").Chart;

/** An integer beyond 2^53 is a string. */
type Count = number | string;
/** So are NaN and the infinities. */
type Value = number | string | boolean | null;
type Cursor = number | string | null;

interface Page {
  /** What the stars in its path stand for. */
  parts: string[];
  project: Project;
  /** Aborted when the visitor leaves. */
  signal: AbortSignal;
  setTitle(title: string): void;
}
type ShowPage = (page: Page) => import("./lib/dom.js").Child;

interface Project {
  name: string;
  description: string;
  url: string;
  version: string;
  joining: "open" | "invitation";
  join_link: string | null;
  role: string | null;
  account: string | null;
}

interface Stats {
  accounts: number;
  hosts: { online: number; registered: number };
  devices: { online: number; registered: number };
  units: { valid: number; open: number };
  units_per_second: number;
  credit: Count;
  models: { model: string; kind: string; online: number; registered: number }[];
}

interface Trend {
  step_seconds: number;
  points: { time: string; units: number; hosts: number; devices: number }[];
}

interface Batch {
  name: string;
  state: string;
  app: string;
  version: number;
  bundle: string;
  account: string;
  public: boolean;
  adaptive: boolean;
  on_trial: boolean;
  rechecking: boolean;
  only: string[] | null;
  quorum: number;
  priority: number;
  credit: number;
  withdrawn: number;
  leased_tasks: number;
  units: { total: number; valid: number; failed: number; open: number; cancelled: number };
  units_per_second: number;
  seconds_left: number | null;
  waiting: { reason: string; detail: string } | null;
  last_problem: string | null;
  submitted: string;
  finished: string | null;
}

interface Column {
  name: string;
  kind: "unit" | "param" | "input" | "label" | "result";
  type: string;
}

interface Results {
  columns: Column[];
  rows: Value[][];
  next: Cursor;
}

interface UnitSpec {
  unit: number;
  params: Record<string, Value>;
  labels?: Record<string, string>;
  inputs?: Record<string, { size: number; sha256: string; name?: string }>;
}

interface Unit extends UnitSpec {
  state: string;
  reason: string | null;
  withheld: boolean;
  tasks: Task[];
  disagreements: {
    tasks: Count[];
    detail: string;
    near: boolean;
    needed: { rtol: number; atol: number } | null;
  }[];
}

interface Task {
  task: Count;
  state: string;
  account_id: number;
  account: string;
  model: string;
  leased: string;
  run_ms: number | null;
  error: string | null;
  host?: number;
}

interface Result extends UnitSpec {
  result: object;
  files: Record<string, { size: number; sha256: string; checked: boolean }>;
  validation: { method: string; comparison: string; agreed: number; disagreed: number };
}

interface Host {
  host: number;
  name: string;
  account: string;
  account_id: number;
  version: string;
  online: boolean;
  revoked: boolean;
  referee: boolean;
  leased_tasks: number;
  joined: string;
  seen: string | null;
  devices: Device[];
}

interface Device {
  device: number;
  model: string;
  memory: number;
  driver?: number;
  present: boolean;
  standing: string;
  agreed: number;
  streak: number;
  credit: Count;
  caught: number;
  probation_left: number;
  rest_seconds: number;
  bar: number | null;
}

interface Suspects {
  model?: string;
  driver?: number;
  host?: number;
  account?: string;
}

interface Bar extends Suspects {
  bar: number;
  reason: string;
  created: string;
}

interface Leader {
  rank: number;
  id: number;
  name: string;
  credit: Count;
  tasks: number;
}

interface Account extends Omit<Leader, "rank"> {
  rank: number | null;
  ranked: number;
  joined: string;
  devices: { device: number; model: string; credit: Count; tasks: number; online: boolean }[];
  more_devices: boolean;
  batches: { name: string; app: string; state: string; tasks: number; credit: Count }[];
}

interface Token {
  id: string;
  role: string;
  label: string;
  state: string;
  created: string;
  expires: string | null;
  uses: number;
  used: number;
}

interface Schema {
  $ref?: string;
  description?: string;
  type?: string | string[];
  enum?: Value[];
  const?: Value;
  default?: Value;
  minimum?: number;
  maximum?: number;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  anyOf?: Schema[];
}

interface Payload {
  $ref?: string;
  description?: string;
  content?: Record<string, { schema?: Schema; example?: unknown }>;
}

interface Operation {
  tags: string[];
  operationId: string;
  summary: string;
  description?: string;
  "x-roles": string[];
  "x-command"?: string;
  parameters?: {
    $ref?: string;
    name: string;
    in: string;
    required?: boolean;
    description?: string;
    schema: Schema;
  }[];
  requestBody?: Payload;
  responses: Record<string, Payload>;
}

interface OpenApi {
  info: { summary: string; description: string };
  tags: { name: string; description: string }[];
  paths: Record<string, Record<string, Operation>>;
}
