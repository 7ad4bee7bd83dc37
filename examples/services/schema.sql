CREATE TABLE orders (
  id bigint PRIMARY KEY,
  tenant text NOT NULL,
  region text NOT NULL,
  status text NOT NULL DEFAULT 'new',
  total numeric(12, 2) NOT NULL,
  payment jsonb,
  note text
);
-- So that an update says what the status and the tenant were before.
ALTER TABLE orders REPLICA IDENTITY FULL;

CREATE TABLE outbox (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  aggregate_type text NOT NULL,
  aggregate_id text NOT NULL,
  payload jsonb NOT NULL
);
