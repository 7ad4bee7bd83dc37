INSERT INTO orders (id, tenant, region, total, payment) VALUES
  (1, 'acme', 'eu', 120.50, '{"method": "card", "card_number": "4111111111111111"}'),
  (2, 'globex', 'us', 15.00, '{"method": "invoice"}');

-- No service hears of this.
UPDATE orders SET note = 'ring twice' WHERE id = 1;

BEGIN;
UPDATE orders SET status = 'paid' WHERE id = 1;
INSERT INTO outbox (aggregate_type, aggregate_id, payload)
  VALUES ('order', '1', '{"order": 1, "event": "paid"}');
COMMIT;
