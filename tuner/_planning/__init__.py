"""From a request and the ledger to stages, winners and jobs. It writes only hashes of files."""
