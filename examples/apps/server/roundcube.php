<?php
$config['product_name'] = 'Larkspur Mail';
$config['db_dsnw'] = 'sqlite:////srv/mail/roundcube.db?mode=0600';
$config['imap_host'] = '127.0.0.1:1143';
$config['smtp_host'] = '127.0.0.1:2525';
$config['smtp_user'] = '';
$config['smtp_pass'] = '';
$config['plugins'] = ['http_authentication'];
$config['temp_dir'] = '/tmp/run';
$config['log_dir'] = '/tmp/run';
$config['enable_spellcheck'] = false;
$config['timezone'] = 'UTC';
// The server's clock is real and the page's is not, so "Today" would be wrong.
$config['prettydate'] = false;
// A restored world finds that time has passed. Nothing is to expire, or to wake up and change it.
$config['session_lifetime'] = 10 * 365 * 24 * 60;
$config['refresh_interval'] = 0;
$config['draft_autosave'] = 0;
