"""All that is known of each coding client."""
